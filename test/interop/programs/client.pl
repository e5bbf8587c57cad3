# Perl's Net::Stomp, which speaks STOMP 1.0. See ../languages.test.ts.
use strict;
use warnings;
use Net::Stomp;

my ($port, $scenario) = @ARGV;

sub client {
    my $stomp = Net::Stomp->new({ hostname => '127.0.0.1', port => $port, timeout => 30 });
    $stomp->connect({@_})->command eq 'CONNECTED' or die 'The login was refused';
    return $stomp;
}

# Waits for the receipt of a frame that is sent after all earlier ones, and disconnects.
sub finish {
    my ($stomp) = @_;
    $stomp->send_with_receipt({ destination => '/topic/unread', body => '' }) or die 'No receipt came';
    $stomp->disconnect;
}

sub produce {
    my ($destination, $count) = @_;
    my $stomp = client();
    $stomp->send({ destination => $destination, body => "折扣 $_", persistent => 1 }) for 1 .. $count;
    finish($stomp);
}

sub take {
    my ($stomp, %headers) = @_;
    my $frame = $stomp->receive_frame or die 'No message came';
    print $frame->body, "\n";
    $stomp->ack({ frame => $frame, %headers });
}

sub consume {
    my ($stomp, $destination, $count, %headers) = @_;
    $stomp->subscribe({ destination => $destination, ack => 'client', %headers });
    take($stomp) for 1 .. $count;
    finish($stomp);
}

sub backlog {
    produce('/queue/in', 200);
    consume(client(), '/queue/in', 200);
}

sub transaction {
    produce('/queue/in', 1);
    my $stomp = client();
    $stomp->subscribe({ destination => '/queue/in', ack => 'client' });
    for my $ending ('abort', 'commit') {
        my %within = (transaction => $ending);
        $stomp->send_frame(Net::Stomp::Frame->new({ command => 'BEGIN', headers => {%within} }));
        take($stomp, %within);
        $stomp->send({ destination => '/queue/out', body => $ending, %within });
        $stomp->send_frame(Net::Stomp::Frame->new({ command => uc $ending, headers => {%within} }));
    }
    finish($stomp);
}

sub durable {
    my %name = ('activemq.subscriptionName' => 'prices');
    consume(client('client-id' => 'shop'), '/topic/prices', 0, %name);
    produce('/topic/prices', 3);
    consume(client('client-id' => 'shop'), '/topic/prices', 3, %name);
}

main->can($scenario)->();
